#!/bin/sh
# Installs, upgrades or removes DASHR for one user.
#
# Each build gets a folder of its own, and one rename switches PREFIX/bin/dashr to it. So whatever
# goes wrong, and whenever, the version that was there keeps working.
set -eu

usage() {
    cat <<'EOF'
usage: install.sh [--prefix DIR] [--sha256 HASH] ARCHIVE
       install.sh [--prefix DIR] --uninstall

  ARCHIVE        a .tar.gz from `cargo xtask dist`, as a path or an https URL; or the
                 folder, or URL ending in /, of a release, to take this machine's archive
  --sha256 HASH  its checksum (default: the one in ARCHIVE.sha256)
  --prefix DIR   where bin/ and lib/ are (default: ~/.local)
EOF
}

fail() {
    printf 'install.sh: %s\n' "$1" >&2
    exit "${2:-1}"
}

fetch() {
    case $1 in
    http://* | https://*) curl --fail --silent --show-error --location --proto-redir =https --output "$2" "$1" ;;
    *) cp -- "$1" "$2" ;;
    esac
}

sha256() {
    if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1" | cut -d ' ' -f 1
}

# The build that the link names, if the link is ours.
linked_build() {
    target=$(readlink "$link" 2>/dev/null) || return 0
    case $target in */lib/dashr/*/dashr) basename "$(dirname "$target")" ;; esac
}

uninstall() {
    [ -d "$store" ] || fail "DASHR is not installed under $prefix; name the place with --prefix"
    [ -z "$(linked_build)" ] || rm -f "$link"
    rm -rf "$store"
    echo "Removed DASHR from $prefix. Your sessions, keys and presets are still in ${DASHR_HOME:-~/.dashr}."
}

# This machine's archive, of those that a release lists.
choose() {
    case $(uname -s) in Darwin) system=macos ;; *) system=linux ;; esac
    case $(uname -m) in arm64) machine=aarch64 ;; *) machine=$(uname -m) ;; esac
    fetch "${archive%/}/SHA256SUMS" "$staging/sums" || fail "cannot read ${archive%/}/SHA256SUMS; name a .tar.gz, or a release's folder"
    line=$(LC_ALL=C grep -Eo "[0-9a-fA-F]{64} +dashr-[0-9a-z.]+-$machine-$system\.tar\.gz" "$staging/sums" | head -n 1)
    [ -n "$line" ] || fail "$archive has no archive for $machine $system; build one here with cargo"
    archive=${archive%/}/${line##* } expected=${expected:-${line%% *}}
}

verify() {
    if [ -z "$expected" ]; then
        fetch "$archive.sha256" "$staging/sum" || fail "cannot read $archive.sha256; put it beside the archive, or pass --sha256"
        # This also reads a file that was saved with a byte order mark or CRLF.
        expected=$(LC_ALL=C grep -Eo '[0-9a-fA-F]{64}' "$staging/sum" | head -n 1)
    fi
    actual=$(sha256 "$staging/archive")
    [ "$actual" = "$(printf %s "$expected" | tr A-F a-f)" ] ||
        fail "the archive's SHA-256 is $actual, not ${expected:-that of the empty checksum file}; nothing was changed, so get it again"
}

install() {
    previous=$(linked_build)
    if [ -z "$previous" ] && { [ -e "$link" ] || [ -L "$link" ]; }; then
        fail "$link was not put there by this script; remove it, or choose another --prefix"
    fi
    mkdir -p "$store" "$prefix/bin" || fail "cannot write under $prefix; choose another --prefix"
    staging=$(mktemp -d "$store/.staging.XXXXXX")
    trap 'rm -rf "$staging" "$link.$$"' EXIT
    trap 'exit 130' HUP INT TERM
    case $archive in *://*/) choose ;; *) [ ! -d "$archive" ] || choose ;; esac
    fetch "$archive" "$staging/archive" || fail "cannot read $archive; check the path"
    verify
    mkdir "$staging/build"
    tar -xzf "$staging/archive" -C "$staging/build" --strip-components 1 --no-same-owner ||
        fail "cannot unpack $archive; nothing was changed"
    version=$("$staging/build/dashr" --version </dev/null) ||
        fail "its dashr does not run on this machine; nothing was changed, so build one here with cargo"

    build=$(printf %.16s "$actual")
    if ! cmp -s "$staging/build/dashr" "$store/$build/dashr"; then
        rm -rf "${store:?}/$build"
        mv "$staging/build" "$store/$build"
    fi
    ln -s "$store/$build/dashr" "$link.$$"
    mv -f "$link.$$" "$link"

    # The previous build stays, because a running session starts its commands through it.
    if [ "$build" != "$previous" ]; then
        for folder in "$store"/*; do
            case ${folder##*/} in "$build" | "$previous") ;; *) rm -rf "$folder" ;; esac
        done
    fi
    find "$store" -maxdepth 1 -name '.staging.*' -mmin +60 -exec rm -rf {} +
    echo "Installed $version as $link. Try \`dashr demo\`."
    case :$PATH: in *:"$prefix/bin":*) ;; *) echo "First add $prefix/bin to your PATH." ;; esac
}

prefix=${HOME:-}/.local archive='' expected='' action=install
while [ $# -gt 0 ]; do
    case $1 in
    --prefix | --sha256)
        [ -n "${2:-}" ] || fail "$1 needs a value" 2
        if [ "$1" = --prefix ]; then prefix=$2; else expected=$2; fi
        shift
        ;;
    --prefix=?*) prefix=${1#*=} ;;
    --sha256=?*) expected=${1#*=} ;;
    --uninstall) action=uninstall ;;
    -h | --help) usage && exit 0 ;;
    -*) fail "unknown option $1; see --help" 2 ;;
    *)
        [ -z "$archive" ] || fail "give one archive, not both $archive and $1" 2
        archive=$1
        ;;
    esac
    shift
done
case $prefix in /*) ;; *) prefix=$PWD/$prefix ;; esac
prefix=${prefix%/}
store=$prefix/lib/dashr link=$prefix/bin/dashr

if [ $action = uninstall ]; then
    uninstall
elif [ -n "$archive" ]; then
    install
else
    usage >&2
    exit 2
fi
