FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:trixie-slim
# Builds see this image's /usr, so add the tracked project's compilers and libraries here.
ARG PACKAGES="build-essential perl python3"
# PostgreSQL is for `demo`, `up` and `bisect` without a DATABASE_URL, and its pg_dump is for `backup`,
# so it must be no older than the server in docker-compose.yml. curl is for health checks.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates curl git git-lfs openssh-client postgresql-17 $PACKAGES \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/opwatch opwatch \
    && install -d -o opwatch -g opwatch -m 700 /var/lib/opwatch /var/lib/opwatch-token
COPY --from=build /src/target/release/opwatch /usr/local/bin/opwatch
USER opwatch
WORKDIR /var/lib/opwatch
EXPOSE 7878
ENTRYPOINT ["opwatch"]
CMD ["--help"]
