# BASE is any Debian image with Python 3.11 to 3.14 and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# pip reads these, for a build with a mirror or with no network.
ARG PIP_INDEX_URL
ARG PIP_NO_INDEX
ARG PIP_FIND_LINKS
ENV PATH=/opt/samegrain/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source

# The dependencies come first, so that a change to the code does not install them again.
# requirements.txt only pins them: its test tools, and the extras duckdb and spark, stay out of the image.
COPY pyproject.toml requirements.txt ./
RUN python -m venv /opt/samegrain \
 && python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >wanted.txt \
 && /opt/samegrain/bin/pip install --quiet --constraint requirements.txt --requirement wanted.txt

COPY README.md ./
COPY libs libs
COPY services services
COPY app app
RUN pip install --quiet --no-deps .

# Kernels are compiled for baseline CPUs, never for the builder's own. The launcher picks the best that a node can run.
COPY k8s/launcher /opt/samegrain/bin/samegrain
RUN if [ "$(uname -m)" = x86_64 ]; then cpus="x86-64-v2 x86-64-v3"; else cpus=generic; fi \
 && for cpu in $cpus; do \
      NUMBA_CPU_NAME=$cpu NUMBA_CPU_FEATURES= SAMEGRAIN_KERNEL_CACHE=/opt/samegrain/kernels \
        python -m samegrain.matching.pipeline || exit 1; \
    done

FROM ${BASE}
RUN /usr/sbin/useradd --uid 10001 --user-group --home-dir /tmp --no-create-home samegrain
COPY --from=build /opt/samegrain /opt/samegrain
ENV PATH=/opt/samegrain/bin:$PATH HOME=/tmp SAMEGRAIN_KERNEL_CACHE=/opt/samegrain/kernels
USER 10001:10001
WORKDIR /tmp
EXPOSE 7800 7801
ENTRYPOINT ["samegrain"]
CMD ["--help"]
