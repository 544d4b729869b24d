# shellcheck shell=bash
# Release builds that need nothing from the cache folder.

BINARIES=(rtd rtd-feed rtd-stream rtd-live rtd-pubsub archive-sink elastic-sink mec-sink mqtt-priority)

# build_binaries PROFILE NAME...: sets BUILT to their folder. The whole workspace is selected so
# that the build is shared with `./x bench` and `./x chaos`.
build_binaries() {
    local profile=$1
    shift
    need_rust
    cargo build --manifest-path "$ROOT/Cargo.toml" --profile "$profile" --locked --workspace "${@/#/--bin=}"
    BUILT=$CARGO_TARGET_DIR/${profile/dev/debug}
}

# place_binary NAME PREFIX: into PREFIX/bin, with its prebuilt libraries in PREFIX/lib/rtd.
place_binary() {
    local built=$BUILT/$1 placed=$2/bin/$1 library
    install -D --strip "$built" "$placed"
    [[ -n ${ROCKSDB_LIB_DIR:-} ]] || return 0
    need_command patchelf patchelf
    patchelf --set-rpath "\$ORIGIN/../lib/rtd" "$placed"
    for library in $(ldd "$built" | awk -v from="$ROCKSDB_LIB_DIR/" 'index($3, from) == 1 { print $1 }'); do
        install -D -m 644 "$ROCKSDB_LIB_DIR/$library" "$2/lib/rtd/$library"
        strip --strip-debug "$2/lib/rtd/$library"
    done
}

install_rtd() {
    local prefix=${CARGO_INSTALL_ROOT:-${CARGO_HOME:-$HOME/.cargo}}
    case ${1:-}:$# in
        :0) ;;
        --root:2) prefix=$2 ;;
        *) fail "usage: ./x install [--root FOLDER]" ;;
    esac
    build_binaries release rtd
    place_binary rtd "$prefix"
    say "installed $prefix/bin/rtd"
}

make_packages() {
    case ${1:-}:${3:-}:$# in
        --out::2) build_binaries release "${BINARIES[@]}" ;;
        --out:--debug:3) build_binaries dev "${BINARIES[@]}" ;;
        *) fail "usage: ./x package --out FOLDER [--debug]" ;;
    esac
    need_command dpkg-shlibdeps dpkg-dev
    mkdir -p "$2"
    local out version work
    out=$(realpath "$2")
    version=$("$BUILT/rtd" --version | cut -d' ' -f2)
    work=$(mktemp -d)
    (
        trap 'rm -rf "$work"' EXIT
        umask 022
        fill_prefix "$work/debian/rtd/usr"
        local name
        name=rtd-$version-$(uname -m)
        tar -C "$work/debian/rtd" --owner=0 --group=0 --transform "s/^usr/$name/" \
            -czf "$out/$name.tar.gz" usr
        cd "$work" || exit
        describe_debian_package "$version"
        dpkg-deb --root-owner-group -Zgzip --build debian/rtd "$out" >/dev/null
    )
    ls "$out"/rtd[-_]"$version"*
}

fill_prefix() {
    local name docs=$1/share/doc/rtd
    mkdir -p "$docs" "$1"/lib/systemd/system \
        "$1"/share/{bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}
    for name in "${BINARIES[@]}"; do
        place_binary "$name" "$1"
        "$1/bin/$name" --completions bash >"$1/share/bash-completion/completions/$name"
        "$1/bin/$name" --completions zsh >"$1/share/zsh/vendor-completions/_$name"
        "$1/bin/$name" --completions fish >"$1/share/fish/vendor_completions.d/$name.fish"
        local command=$name
        case $name in
            rtd) command+=" run" ;;
            mqtt-priority) command+=" relay" ;;
        esac
        sed "s/@NAME@/$name/g; s/@COMMAND@/$command/" "$ROOT/dev/package/service.in" \
            >"$1/lib/systemd/system/$name.service"
    done
    sed -i '/^Environment=STATE_DIR/a Environment=ARCHIVE_DIR=%S/archive-sink/archive' \
        "$1/lib/systemd/system/archive-sink.service"
    cp -r "$ROOT"/{README.md,CHANGELOG.md,LICENSE,docs} "$docs"
    local records=${ROCKSDB_LIB_DIR:-/nowhere}/../conda-meta
    [[ -d $records ]] || return 0
    need_command jq jq
    jq -r '"\(.name) \(.version), \(.license): \(.url)"' "$records"/*.json >"$docs/bundled-libraries.txt"
}

describe_debian_package() {
    local depends
    mkdir debian/rtd/DEBIAN
    touch debian/control
    depends=$(dpkg-shlibdeps -O --ignore-missing-info --warnings=0 debian/rtd/usr/bin/*)
    cat >debian/rtd/DEBIAN/control <<CONTROL
Package: rtd
Version: $1
Architecture: $(dpkg --print-architecture)
Maintainer: The kstreams maintainers
Depends: ${depends#*=}, ca-certificates
Installed-Size: $(du -sk debian/rtd/usr | cut -f1)
Section: net
Priority: optional
Description: Transit vehicle positions to speeds, maps, Elastic and MQTT
 Polls GTFS-Realtime feeds and processes them exactly once, on Apache Kafka or
 in one process. No service is enabled by installing it.
CONTROL
}
