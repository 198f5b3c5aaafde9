FROM python:3.11-slim AS build
ENV VENV=/opt/lastlook PIP_NO_CACHE_DIR=1
WORKDIR /src
# A build sees no GPU, so it takes PyTorch's CPU build unless TORCH is cuda.
ARG TORCH
ARG TORCH_INDEX
COPY constraints.txt ./
COPY scripts scripts
RUN scripts/install torch
COPY . .
RUN scripts/install ".[chem,dask]"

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
