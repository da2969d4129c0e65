# From the repository's root: docker build -f deploy/Dockerfile -t unflip:0.1.0 .
FROM python:3.11-slim AS build
# The extras to install, such as "[dask]" or "[confluent,dask]".
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY stream stream
COPY connectors connectors
RUN python -m venv /opt/unflip \
    && /opt/unflip/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS}"

FROM python:3.11-slim
COPY --from=build /opt/unflip /opt/unflip
RUN useradd --uid 10001 --user-group --no-create-home unflip \
    && install --directory --owner unflip --group unflip /var/lib/unflip
# On the volume, the compiled loops and any sentence encoder outlive the container.
ENV PATH=/opt/unflip/bin:$PATH \
    NUMBA_CACHE_DIR=/var/lib/unflip/compiled \
    HF_HOME=/var/lib/unflip/encoders \
    PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /var/lib/unflip
VOLUME /var/lib/unflip
EXPOSE 9464
ENTRYPOINT ["unflip"]
CMD ["--help"]
