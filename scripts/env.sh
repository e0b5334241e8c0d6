# shellcheck shell=sh
# What the scripts share. They source it from the root of the checkout.

tools=$PWD/target/tools
target=${CARGO_TARGET_DIR:-$PWD/target}
rust_version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

fail() {
    say "$@"
    exit 1
}

have() {
    command -v "$1" >/dev/null 2>&1
}

# at_least VERSION OLDEST
at_least() {
    [ "$(printf '%s\n' "$1" "$2" | sort -V | head -n 1)" = "$2" ]
}

rust_is_recent() {
    at_least "$(RUSTUP_AUTO_INSTALL=0 cargo --version 2>/dev/null | cut -d ' ' -f 2)" "$rust_version"
}

# Selects a recent enough Rust for this process only. Fails if none is installed.
use_rust() {
    rust_is_recent && return
    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    rust_is_recent && return
    export RUSTUP_TOOLCHAIN="$rust_version"
    rust_is_recent
}

# Installs what the tests need, and points them at it.
use_test_tools() {
    scripts/install-deps test
    use_rust
    PATH=$tools/venv/bin:$tools/node/node_modules/.bin:$PATH
    # Everything under adapters/ is compiled into the binary, so Python must leave nothing there.
    export PYTHONDONTWRITEBYTECODE=1
    export OPWATCH="$target/debug/opwatch" OPWATCH_UNICORNS="$tools/unicorns"
}

# Installs what opwatch needs, builds it for release, and sets OPWATCH to the binary.
build_release() {
    scripts/install-deps run
    use_rust
    cargo build --release --locked
    export OPWATCH="$target/release/opwatch"
}
