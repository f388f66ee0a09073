# Sourced by the other scripts: installs what they need under .venvs/, once.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
VENVS=$PWD/.venvs

uv() {
  if [ ! -x "$VENVS/uv/bin/uv" ]; then
    python3 -m venv "$VENVS/uv"
    "$VENVS/uv/bin/pip" install --quiet uv==0.13.15
  fi
  UV_NATIVE_TLS=1 "$VENVS/uv/bin/uv" --quiet "$@"
}

# Makes the environment that tests/envs/$1.txt locks or, with LATEST set, one of the newest releases.
environment() {
  [ -d "$VENVS/$1" ] || uv venv --python python3 "$VENVS/$1"
  if [ -n "${LATEST:-}" ] && [ "$1" != base ]; then
    sed -E 's/==[^ ;]+//' "tests/envs/$1.in" | uv pip install --python "$VENVS/$1" --upgrade -r -
  else
    uv pip sync --python "$VENVS/$1" "tests/envs/$1.txt"
  fi
}

# Tests run on the wheel that users get, not on the source tree.
wheel() {
  [ -z "${WHEEL:-}" ] || return 0
  environment base
  rm -rf target/wheel
  PATH=$VENVS/base/bin:$PATH uv build --wheel --no-build-isolation --python "$VENVS/base" -o target/wheel
  WHEEL=$(ls "$PWD"/target/wheel/*.whl)
}

with_wheel() {
  wheel
  environment "$1"
  uv pip install --python "$VENVS/$1" --no-deps --reinstall "$WHEEL"
}

npm_packages() {
  npm ci --prefix tests/npm --ignore-scripts --no-audit --no-fund --silent
}

# Runs a command with the environment $1 first on PATH.
inside() {
  PATH=$VENVS/$1/bin:$PATH "${@:2}"
}

# Installs Debian packages, unless the program $1 is already there.
debian() {
  command -v "$1" >/dev/null && return
  local sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}" >/dev/null
}

postgres() {
  compgen -G "/usr/lib/postgresql/*/bin/initdb" >/dev/null || debian initdb postgresql
}

node_declarations() {
  npm ci --prefix node --ignore-scripts --no-audit --no-fund --silent
  node node/scripts/build.mjs
}

# Builds node/. With the command selected too, features unify as in the wheel's build, which is reused.
node_package() {
  node_declarations
  node node/scripts/native.mjs --package subgrant-cli
}

# Prints a folder that holds Node 22 or later: this machine's, or else conda-forge's.
node_22() {
  if [ "$(node -p 'parseInt(process.versions.node)')" -ge 22 ]; then
    dirname "$(command -v node)"
    return
  fi
  [ -x "$VENVS/node22/bin/node" ] || micromamba create -q -y -p "$VENVS/node22" -c conda-forge nodejs=22 >&2
  echo "$VENVS/node22/bin"
}
