# shellcheck shell=bash
# Sourced after set-up.bash. Puts Apptainer on the PATH, and installs what the tests make their image of.

set_up_apptainer() {
  # The tests run it as an ordinary user, who may be unable to enter this repository.
  local prefix=/opt/apptainer missing=()
  if ! has apptainer && [[ ! -x $prefix/bin/apptainer ]] && has micromamba && can_install; then
    echo "Installing Apptainer in $prefix" >&2
    as_root "$(command -v micromamba)" create -q -y -p "$prefix" -c conda-forge apptainer >&2
  fi
  if [[ -x $prefix/bin/apptainer ]]; then PATH=$PATH:$prefix/bin; fi
  if ! has apptainer; then
    echo "The test of images will be skipped. To run it, install Apptainer or micromamba." >&2
    return
  fi
  { [[ -x /bin/busybox ]] && ! ldd /bin/busybox &>/dev/null; } || missing+=(busybox-static)
  has mksquashfs || missing+=(squashfs-tools)
  if can_install; then install_packages "${missing[@]}"; fi
}
