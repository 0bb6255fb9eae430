# docker build -t onnxmill .
# docker run --read-only --cap-drop all -p 127.0.0.1:50051:50051 onnxmill --insecure

# Any image with apt, and with micromamba, mamba or conda on PATH.
ARG BUILD_IMAGE=mambaorg/micromamba:2
# Any image with glibc 2.28 or later. The other libraries come from the build.
ARG RUNTIME_IMAGE=debian:12-slim

FROM ${BUILD_IMAGE} AS build
USER root
RUN apt-get update && apt-get install --yes --no-install-recommends make
WORKDIR /src

# The toolchain has a layer of its own, which outlives changes to the source.
COPY Makefile environment.yml ./
COPY tools/create-environment tools/
COPY engine/runtime/requirements.txt engine/runtime/
RUN make .deps/runtime/.ready

COPY . .
# For --version and the reports.
ARG COMMIT=unknown
RUN --mount=type=cache,id=onnxmill-ccache,target=/ccache \
    CCACHE_DIR=/ccache \
    make --old-file=environment.yml --old-file=engine/runtime/requirements.txt install \
      PREFIX=/opt/onnxmill COMPONENT=runtime \
      CMAKE_OPTIONS="-DBUILD_TESTING=OFF -DONNXMILL_COMMIT=${COMMIT}" \
 && install --directory --mode=1777 /empty/scratch

FROM ${RUNTIME_IMAGE}
COPY --from=build /opt/onnxmill /opt/onnxmill
COPY --from=build /empty /
# The authorities that stores are trusted by.
COPY --from=build /src/.deps/toolchain/ssl/cacert.pem /etc/ssl/certs/ca-certificates.crt
ENV PATH=/opt/onnxmill/bin:/usr/local/bin:/usr/bin:/bin \
    ONNXMILL_LISTEN=0.0.0.0:50051 \
    ONNXMILL_SCRATCH_DIR=/scratch
USER 65532:65532
VOLUME /scratch
EXPOSE 50051
ENTRYPOINT ["onnxmill-server"]
