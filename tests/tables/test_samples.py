import pytest
from sklearn.datasets import load_breast_cancer

from lastlook.families.registry import DEFAULT_FAMILY
from lastlook.tables.read.reader import read_table
from lastlook.tables.samples import SAMPLES
from lastlook.tables.writing import to_csv


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_a_sample_survives_an_upload_and_has_sound_settings(sample, tmp_path):
    frame, path = sample.table(), tmp_path / "upload"
    path.write_bytes(to_csv(frame))
    read = read_table(path).frame
    assert (read.columns, read.rows()) == (frame.columns, frame.rows())
    assert sample.experiment["target"] == frame.columns[-1]
    DEFAULT_FAMILY.settings.model_validate({"model": "mlp"} | sample.run)


def test_breast_cancer_keeps_scikit_learns_order():
    frame, (features, benign) = SAMPLES["breast_cancer"].table(), load_breast_cancer(return_X_y=True)
    assert (frame.drop("diagnosis").to_numpy() == features).all()
    assert ((frame["diagnosis"] == "malignant").to_numpy() == (benign == 0)).all()


def test_noise_is_seeded_with_labels_in_rotation():
    frame = SAMPLES["noise"].table()
    features = frame.drop("label").to_numpy()
    assert frame.equals(SAMPLES["noise"].table())
    assert features.shape == (600, 5) and 0.1 <= features.min() < features.max() <= 0.5
    assert frame["label"].to_list() == list("ABCD") * 150
