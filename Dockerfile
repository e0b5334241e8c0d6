FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
# Builds see this image's /usr, so add the tracked project's compilers and libraries here.
ARG PACKAGES="build-essential perl python3"
# PostgreSQL is for `demo`, `up` and `bisect` without a DATABASE_URL; curl is for health checks.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates curl git openssh-client postgresql $PACKAGES \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/opwatch opwatch \
    && install -d -o opwatch -g opwatch -m 700 /var/lib/opwatch /var/lib/opwatch-token
COPY --from=build /src/target/release/opwatch /usr/local/bin/opwatch
USER opwatch
WORKDIR /var/lib/opwatch
EXPOSE 7878
ENTRYPOINT ["opwatch"]
CMD ["--help"]
