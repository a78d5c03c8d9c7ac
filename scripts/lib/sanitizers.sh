# shellcheck shell=bash

# The sanitizers of gcc 12 and clang 14 crash at random where vm.mmap_rnd_bits exceeds 28, as on
# Ubuntu 24.04. Some containers forbid turning address randomisation off; there it stays on.
fixed_addresses() {
    if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}
