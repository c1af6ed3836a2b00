# The image of every task, with TFX 1.21. From the top of the repository:
#   docker build -f pipelines/Dockerfile -t IMAGE .
#   docker build -f pipelines/Dockerfile -t IMAGE --build-arg DEVICE=gpu .
FROM debian:13-slim
ARG DEVICE=cpu
WORKDIR /src

COPY README.md setup.py ./
COPY requirements/ requirements/
COPY pipelines/install.sh pipelines/
RUN bash pipelines/install.sh dependencies "$DEVICE"

COPY pyproject.toml ./
COPY tfattnrec/ tfattnrec/
RUN bash pipelines/install.sh package

# On GKE, the node's driver is mounted at /usr/local/nvidia.
ENV PATH=/opt/tfattnrec/bin:$PATH LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# A number, so that Kubernetes can verify runAsNonRoot.
USER 1000:1000
WORKDIR /home/tfattnrec
CMD ["tfattnrec", "--help"]
