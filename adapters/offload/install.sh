#!/bin/sh
# Installs what runner.py needs under PREFIX: Slang (slangpy) and a software
# Vulkan device (Mesa's lavapipe). Leaves PREFIX/bin/offload-python.
set -eu

slangpy='slangpy==0.43.1'
# slangpy cannot open a device on old releases of lavapipe.
packages='python=3.12 pip libvulkan-loader mesa-lavapipe>=26'

fail() {
    printf '%s: %s\n' "${0##*/}" "$1" >&2
    exit 1
}

if [ $# -ne 1 ] || [ -z "$1" ]; then
    echo "usage: ${0##*/} PREFIX" >&2
    exit 64
fi
case $1 in
/*) prefix=$1 ;;
*) prefix=$PWD/$1 ;;
esac
env=$prefix/env
launcher=$prefix/bin/offload-python
stamp=$prefix/installed
wanted="$slangpy $packages"

launcher_text() {
    cat <<'LAUNCHER'
#!/bin/sh
# Python with slangpy. Set VK_DRIVER_FILES to use another driver than lavapipe.
self=$(readlink -f -- "$0")
env=${self%/bin/*}/env
if [ -z "${VK_DRIVER_FILES:-}${VK_ICD_FILENAMES:-}" ]; then
    unset VK_ICD_FILENAMES
    for VK_DRIVER_FILES in "$env"/share/vulkan/icd.d/lvp_icd*.json; do
        export VK_DRIVER_FILES
    done
fi
export LD_LIBRARY_PATH="$env/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
# A cached shader would hide a change in the driver's compiler.
export MESA_SHADER_CACHE_DISABLE="${MESA_SHADER_CACHE_DISABLE:-true}"
export OPENBLAS_NUM_THREADS=1
exec "$env/bin/python" -B -E -s "$@"
LAUNCHER
}

write_launcher() {
    if [ ! -x "$launcher" ] || [ "$(cat "$launcher")" != "$(launcher_text)" ]; then
        mkdir -p "$prefix/bin"
        launcher_text >"$launcher.new"
        chmod 755 "$launcher.new"
        mv "$launcher.new" "$launcher"
    fi
}

if [ -x "$env/bin/python" ] && [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$wanted" ]; then
    write_launcher
    echo "slangpy and lavapipe are already installed in $prefix"
    exit 0
fi

manager=
for candidate in micromamba mamba conda; do
    if command -v "$candidate" >/dev/null 2>&1; then
        manager=$candidate
        break
    fi
done
[ -n "$manager" ] || fail "needs micromamba, mamba or conda on PATH.
Install micromamba with your system's package manager (for example
\`brew install micromamba\`), or install Miniforge, then try again."
[ "$(uname -s)" = Linux ] || fail 'only Linux is supported'

echo "Installing into $prefix (about 800 MB):"
echo "  from conda-forge, with $manager: $packages"
echo "  from PyPI, with pip: $slangpy"

mkdir -p "$prefix"
rm -f "$stamp"
action=create
[ ! -f "$env/conda-meta/history" ] || action=install
# shellcheck disable=SC2086 # one word for each package
"$manager" "$action" --yes --quiet --prefix "$env" \
    --override-channels --channel conda-forge $packages ||
    fail "$manager could not install lavapipe"
"$env/bin/python" -E -s -m pip install --quiet --disable-pip-version-check \
    --root-user-action=ignore --only-binary=:all: "$slangpy" ||
    fail "pip could not install $slangpy (it needs glibc 2.34 or later)"
write_launcher

VK_DRIVER_FILES='' VK_ICD_FILENAMES='' "$launcher" -c '
import slangpy
device = slangpy.Device(type=slangpy.DeviceType.vulkan, enable_hot_reload=False)
print("Vulkan device:", device.info.adapter_name)
' || fail 'slangpy could not open lavapipe'
printf '%s\n' "$wanted" >"$stamp"
echo "Installed $launcher"
