# shellcheck shell=bash
# Shared by the other scripts. Sourcing it changes to the root of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Reads lines of "PACKAGE CHECK", and installs each package whose check fails.
install_missing() {
    local package check missing=() sudo=()
    while read -r package check; do
        [[ $package ]] || continue
        PATH=$PATH:/usr/sbin:/sbin bash -c "$check" &>/dev/null </dev/null || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "$0: install your system's equivalents of these Debian packages: ${missing[*]}" >&2
        return 1
    fi
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qqy --no-install-recommends "${missing[@]}"
}

# Gives this script, and what it starts, a linker and a Rust that is new enough. A default toolchain
# that is too old stays the default.
need_rust() {
    local oldest
    oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    install_missing <<<'build-essential command -v cc && command -v make'
    has_rust "$oldest" && return
    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    if ! command -v rustup >/dev/null; then
        install_missing <<'END'
curl            command -v curl
ca-certificates test -s /etc/ssl/certs/ca-certificates.crt
END
        curl --proto =https --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y
    fi
    has_rust "$oldest" && return
    rustup toolchain install --no-self-update "$oldest"
    export RUSTUP_TOOLCHAIN=$oldest
}

has_rust() {
    local found
    found=$(cargo --version 2>/dev/null) && printf '%s\n' "cargo $1" "$found" | sort -CV
}

# Prints the path of a folder of this user's that lasts between runs, and creates it.
# It is not in the home, since root hands it to an ordinary user to read.
kept_dir() {
    local dir=/var/tmp/vfsbox-$1-$EUID
    [[ -e $dir ]] || mkdir -m 755 "$dir"
    if [[ -L $dir || ! -O $dir ]]; then
        echo "$0: $dir belongs to someone else" >&2
        return 1
    fi
    echo "$dir"
}
