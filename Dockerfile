# An image for drivers, tasks and pipeline steps, on any base:
#
#   docker build -t NAME .
#   docker build -t NAME --build-arg PACKAGES="jax[cuda12]" .
#   docker build -t NAME --build-arg BASE=pytorch/pytorch --build-arg EXTRAS= .
#
# Functions travel only between equal minor versions of Python, so PYTHON should be that of your machine.
ARG PYTHON=3.11
ARG BASE=python:${PYTHON}-slim

FROM ghcr.io/astral-sh/uv:0.9 AS uv

FROM ${BASE}
ARG PYTHON
ARG EXTRAS=all
ARG PACKAGES=""
USER root

RUN --mount=from=uv,source=/uv,target=/mnt/uv \
    --mount=type=bind,target=/mnt/source \
    --mount=type=cache,target=/var/cache/uv \
    UV=/mnt/uv UV_CACHE_DIR=/var/cache/uv sh /mnt/source/docker/install.sh /opt/tuneline

ENV PATH=/opt/tuneline/bin:${PATH} KERAS_BACKEND=jax
USER 1000
