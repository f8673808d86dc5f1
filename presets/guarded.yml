name: guarded
description: The kernel, with credentials hidden, only package registries in reach, and a question before a push
extends: rlm
plugins:
  - id: sandbox
    config:
      protect_git: true
      deny_read:
        - ~/.aws
        - ~/.azure
        - ~/.cargo/credentials*
        - ~/.claude.json
        - ~/.claude/.credentials.json
        - ~/.codex/auth.json
        - ~/.config/gcloud
        - ~/.config/gh
        - ~/.config/git/credentials
        - ~/.docker/config.json
        - ~/.gem/credentials
        - ~/.git-credentials
        - ~/.gnupg/private-keys-v1.d
        - ~/.kube
        - ~/.local/share/keyrings
        - ~/.netrc
        - ~/.npmrc
        - ~/.password-store
        - ~/.pgpass
        - ~/.pypirc
        - ~/.ssh
        - ~/.terraform.d/credentials.tfrc.json
        - ~/.vault-token
        - "**/.env"
        - "**/.env.local"
        - "**/.env.*.local"
        - "**/.env.production"
      allow_hosts:
        - pypi.org
        - files.pythonhosted.org
        - registry.npmjs.org
        - registry.yarnpkg.com
        - crates.io
        - "*.crates.io"
        - proxy.golang.org
        - sum.golang.org
        - repo.maven.apache.org
        - repo1.maven.org
        - rubygems.org
        - index.rubygems.org
        - conda.anaconda.org
  - id: permissions
    config:
      ask:
        - Bash(git push:*)
        # These hold the rules of the next session.
        - Edit(**/.claude/settings*.json)
  - id: harness
    config:
      approve_global: true
