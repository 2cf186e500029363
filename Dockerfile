# torch's dependencies include the CUDA libraries.
FROM python:3.15-slim

ENV PYTHONSAFEPATH=1 PYTHONUNBUFFERED=1 UV_SYSTEM_PYTHON=1 UV_NO_CACHE=1 PIP_NO_CACHE_DIR=1 UV_COMPILE_BYTECODE=1
RUN pip install "uv>=0.14.1,<1"

# A separate layer for the dependencies stays cached when the code changes.
COPY pyproject.toml /src/
RUN uv pip install --requirements /src/pyproject.toml
COPY . /src
# Building the wheel downloads DGL and bundles it: see hatch_build.py.
RUN uv pip install --no-deps /src

RUN useradd --create-home tailgraph && install -d -o tailgraph /workspace /prefect
USER tailgraph
WORKDIR /home/tailgraph
RUN tailgraph fetch-encoder
COPY prefect.yaml .
ENV TAILGRAPH_HOME=/workspace
CMD ["tailgraph", "--help"]
