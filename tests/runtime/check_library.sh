#!/usr/bin/env bash
# Checks that libkcall is small, stands alone, and exports exactly what kcall.h
# declares. Arguments: the library and the header.
set -euo pipefail
library=$1 header=$2

stripped=$(mktemp)
trap 'rm -f "$stripped"' EXIT
strip -o "$stripped" "$library"
size=$(stat -c %s "$stripped")
echo "stripped size: $size bytes"
((size <= 1000000))

# Users' libraries define kcall_library_init.
diff <(grep -o 'KCALL_EXPORT [^(]*(' "$header" | grep -o 'kcall_[a-z_]*($' |
  tr -d '(' | grep -vx kcall_library_init | sort) \
  <(nm -D --defined-only --format=just-symbols "$library" | sort)

if readelf -d "$library" | grep NEEDED |
  grep -Ev 'lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so|ld-linux'; then
  echo "libkcall needs more than the C and C++ libraries" >&2
  exit 1
fi
