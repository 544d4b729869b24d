# One image with every stage. The command chooses which runs.

FROM rust:1.95-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends libclang-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
# RocksDB is compiled in, which takes long once; the cache mounts keep it for later builds.
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --bins -p rtd -p rtd-feed -p rtd-stream -p rtd-live -p rtd-pubsub \
        -p rtd-archive -p elastic-sink -p mec-sink -p mqtt-priority \
    && mkdir /out \
    && find target/release -maxdepth 1 -type f -executable -exec install -s -t /out {} +

FROM debian:12-slim
# curl is for health checks, and with jq for connect/register.sh.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl jq libssl3 libstdc++6 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin rtd \
    && install -d -o rtd -g rtd /var/lib/rtd /var/lib/rtd-archive
COPY --from=build /out/ /usr/local/bin/
COPY connect/register.sh connect/rtd-elastic.json /usr/local/share/connect/
USER 10001
ENV STATE_DIR=/var/lib/rtd METRICS_LISTEN=0.0.0.0:9460
# To let clients write, set LIVE_READ_ONLY=false and a LIVE_TOKEN.
ENV LIVE_LISTEN=0.0.0.0:8080 LIVE_READ_ONLY=true
EXPOSE 8080 9460
CMD ["rtd", "run"]
