# shellcheck shell=bash
# Messages, system packages and the download cache. Progress goes to standard error, so that a
# command's own output can be piped.

say() { echo "x: $*" >&2; }

fail() {
    say "$*"
    exit 1
}

has() { command -v "$1" >/dev/null; }

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        has sudo || fail "sudo is missing; as root, run: $*"
        sudo "$@"
    fi
}

update_package_lists() {
    has apt-get || fail "this is not Debian or Ubuntu; install the equivalent of: $*"
    [[ -n ${package_lists_updated:-} ]] || as_root apt-get update -qq >&2
    package_lists_updated=yes
}

install_packages() {
    say "installing Debian packages: $*"
    update_package_lists "$@"
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@" >&2
}

# Installs those of the packages that are missing. Other systems bring their own.
need_packages() {
    has dpkg-query || return 0
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

# need_command COMMAND PACKAGE
need_command() { has "$1" || install_packages "$2"; }

# A short hash of a file, to name a download after the list that it came from.
fingerprint() { sha256sum "$1" | cut -c1-12; }

# cached FOLDER COMMAND...: has COMMAND fill FOLDER, unless an earlier run finished doing so.
cached() {
    local folder=$1
    shift
    [[ ! -e $folder/.complete ]] || return 0
    mkdir -p "$CACHE"
    (
        flock 9
        [[ ! -e $folder/.complete ]] || exit 0
        rm -rf "$folder"
        "$@" >&2
        touch "$folder/.complete"
    ) 9>"$folder.lock"
}
