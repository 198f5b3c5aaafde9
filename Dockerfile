FROM python:3.11-slim AS build
RUN python -m venv /opt/lastlook
ENV PATH=/opt/lastlook/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src
# The usual torch brings gigabytes of CUDA. PyTorch's index of CPU builds gives a far smaller image.
ARG TORCH_INDEX
COPY constraints.txt ./
RUN pip install -c constraints.txt ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch
COPY . .
RUN pip install -c constraints.txt ".[chem,dask]"

FROM python:3.11-slim
# A new volume takes the owner and mode of the folder that it is mounted on.
RUN useradd --uid 10001 --create-home lastlook && install -d -o lastlook -g lastlook -m 700 /data
COPY --from=build /opt/lastlook /opt/lastlook
ENV PATH=/opt/lastlook/bin:$PATH LASTLOOK_HOME=/data PYTHONUNBUFFERED=1
USER lastlook
WORKDIR /home/lastlook
VOLUME /data
EXPOSE 8765
CMD ["lastlook", "serve", "--host", "0.0.0.0", "--no-browser"]
