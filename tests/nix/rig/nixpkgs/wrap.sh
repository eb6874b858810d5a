# What nixpkgs' Python hook does to a program, under the names that a package may call.

# The package's folder and those that it propagates.
buildPythonPath() {
  prefixes=("$1" $(cat "$1/nix-support/propagated-build-inputs"))
}

# Adds their packages at the end of sys.path, and so after PYTHONPATH.
patchPythonScript() {
  local line="import site, sys; sys.argv[0] = '$1'"
  for prefix in "${prefixes[@]}"; do line+="; site.addsitedir('$prefix/lib/site-packages')"; done
  sed -i "1a $line" "$1"
}

# Also hides each program behind a shell script, whose variables all its children inherit.
wrapPythonPrograms() {
  buildPythonPath "$out"
  for program in "$out"/bin/*; do
    patchPythonScript "$program"
    python=$(sed -n '1s/^#!//p' "$program") hidden=$out/bin/.${program##*/}-wrapped
    mv "$program" "$hidden"
    printf '#!/bin/bash\nexport PATH=%s:$PATH PYTHONNOUSERSITE=true\nexec %s "$@"\n' "${python%/*}:$out/bin" "$hidden" > "$program"
    chmod +x "$program"
  done
}
