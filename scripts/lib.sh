# shellcheck shell=bash
# What the scripts share. Source it from the top of the checkout.

SYSTEM_PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

die() {
  echo "error: $*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
  echo "installing $*" >&2
  if command -v apt-get >/dev/null; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
  elif command -v dnf >/dev/null; then
    as_root dnf install -y -q "$@"
  else
    die "install these with your package manager: $*"
  fi
}

# need PROGRAM:PACKAGE... installs the packages whose programs the system lacks.
need() {
  local pair missing=()
  for pair in "$@"; do
    (PATH=$SYSTEM_PATH && command -v "${pair%%:*}" >/dev/null) || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

# escrow_binary debug|release prints the path of the escrow to use: $ESCROW, or else a fresh build of that kind.
escrow_binary() {
  local flags=(--locked)
  [ "$1" = debug ] || flags+=(--release)
  if [ -z "${ESCROW:-}" ]; then
    cargo build "${flags[@]}" >&2 || return
  fi
  realpath "${ESCROW:-${CARGO_TARGET_DIR:-target}/$1/escrow}"
}

# need_node stops unless the system's Node.js is recent enough. A distribution's package often is not.
need_node() {
  local major
  major=$(PATH=$SYSTEM_PATH && node -p 'parseInt(process.versions.node)' 2>/dev/null) || major=0
  [ "$major" -ge 26 ] || die "install Node.js 26 or later, with npm, in /usr/local or /usr"
}
