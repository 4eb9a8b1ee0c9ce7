# Build from the repository's root: docker build -f deploy/Dockerfile -t phasorwatch .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/phasorwatch \
 && /opt/phasorwatch/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim
COPY --from=build /opt/phasorwatch /opt/phasorwatch
RUN useradd --uid 10001 --create-home --home-dir /var/lib/phasorwatch phasorwatch
# Kernels are compiled for the processor that runs them, so their cache lives with the state.
ENV PATH=/opt/phasorwatch/bin:$PATH NUMBA_CACHE_DIR=/var/lib/phasorwatch/numba PHASORWATCH_LOG_FORMAT=json
USER 10001
WORKDIR /var/lib/phasorwatch
VOLUME /var/lib/phasorwatch
EXPOSE 9718
ENTRYPOINT ["phasorwatch"]
CMD ["--help"]
