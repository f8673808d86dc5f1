if grep -q 'git tag v' && grep -qs Unreleased CHANGELOG.md; then
  echo 'CHANGELOG.md still says "Unreleased"; give that section its version first.' >&2
  exit 2
fi
