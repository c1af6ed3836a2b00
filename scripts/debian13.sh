#!/usr/bin/env bash
# Tests the code under TFX 1.21 without Docker: makes a Debian 13 root in FOLDER, runs the image's
# install steps in it, and then the tests, as the image's user. A second run only renews the code.
#
#   sudo -E scripts/debian13.sh FOLDER                    lint and all tests
#   sudo -E scripts/debian13.sh FOLDER tests/pipeline -x  pytest alone, with these arguments
#
# From the environment: DEVICE (cpu or gpu), DEBIAN_MIRROR, SSL_CERT_FILE, proxies, and the
# variables of uv, pip's index and Hugging Face. Mounts end with the script.
set -euo pipefail

fail() { echo "debian13: $*" >&2; exit 2; }

[ $# -ge 1 ] || fail "usage: $0 FOLDER [PYTEST_ARGUMENT]..."
[ "$(id -u)" = 0 ] || fail "run this as root."
command -v debootstrap >/dev/null || fail "install debootstrap."
if [ $$ != 1 ] || [ -z "${DEBIAN13_UNSHARED:-}" ]; then
  DEBIAN13_UNSHARED=1 exec unshare --mount --pid --kill-child --mount-proc bash "$0" "$@"
fi

root=$(realpath --canonicalize-missing "$1")
shift
cd "$(dirname "$0")/.."

marks=$root/.tfattnrec
[ -d "$marks" ] || [ -z "$(ls -A "$root" 2>/dev/null)" ] ||
  fail "$root holds other files. Give a new folder."
mkdir -p "$marks"
exec 9>"$marks/lock"
flock --nonblock 9 || fail "another run is using $root."

if [ ! -e "$marks/debian" ]; then
  debootstrap --variant=minbase trixie "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
  touch "$marks/debian"
fi

rm -rf --one-file-system "$root/src"
mkdir "$root/src"
git -c safe.directory="$PWD" ls-files -z --cached --others --exclude-standard |
  tar --create --null --files-from - --ignore-failed-read | tar --extract --directory "$root/src"
cp --remove-destination --dereference /etc/hosts /etc/resolv.conf "$root/etc/"

mount --types proc proc "$root/proc"
mount --rbind /dev "$root/dev"
mount --rbind /sys "$root/sys"

variables=(PATH=/opt/tfattnrec/bin:/usr/sbin:/usr/bin LANG=C.UTF-8 NO_GCE_CHECK=true)
for name in $(compgen -e | grep -iE '^(UV_|HF_HUB_|HF_ENDPOINT$|PIP_.*INDEX_URL$|(https?|no)_proxy$)'); do
  variables+=("$name=${!name}")
done
if [ -n "${SSL_CERT_FILE:-}" ]; then
  install --mode 644 "$SSL_CERT_FILE" "$marks/certificates.pem"
  variables+=({SSL_CERT_FILE,PIP_CERT,REQUESTS_CA_BUNDLE}=/.tfattnrec/certificates.pem)
fi

as() {
  chroot --userspec="$1:$1" "$root" /usr/bin/env --chdir=/src --ignore-environment \
    HOME="$2" "${variables[@]}" "${@:3}"
}
as_root() { as 0 /root "$@"; }
as_user() { as 1000 /home/tfattnrec "$@"; }

device=${DEVICE:-cpu}
wanted=$(cat pipelines/install.sh setup.py requirements/{tfx-1.21,cuda}.txt | sha256sum; echo "$device")
installed=$(cat "$marks/dependencies" 2>/dev/null || true)
[ "$installed" = "$wanted" ] || as_root bash pipelines/install.sh dependencies "$device"
as_root bash pipelines/install.sh package
if [ "$installed" != "$wanted" ]; then
  # The image must do without what only the tests need, which comes next.
  as_user python -I -c "import tfattnrec.pipeline"
  as_root apt-get update -qq
  as_root apt-get install -qq --no-install-recommends gcc libc6-dev make
  as_root /opt/uv/bin/uv pip install --quiet --no-cache --system-certs --compile-bytecode \
    --python /opt/tfattnrec --no-deps --requirements requirements/tfx-1.21.txt
  echo "$wanted" >"$marks/dependencies"
fi

chown --recursive 1000:1000 "$root/src"
if [ -d .tools/programs ]; then
  mount --bind --read-only --mkdir .tools/programs "$root/src/.tools/programs"
  variables+=(OPENSSL_CONF=/etc/ssl/openssl.cnf) # Their openssl looks where it was installed.
fi
if [ $# = 0 ]; then
  as_user make --old-file=setup --old-file=tools BIN=/opt/tfattnrec/bin test-all
else
  as_user pytest "$@"
fi
