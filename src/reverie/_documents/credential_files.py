"""Files that exist to hold credentials, told by their names."""

import re

_NAMES = re.compile(
    r"""(?:.*\.)?env(?:\.(?:local|dev|development|test|staging|prod|production|bak|old))?|\.env[._-].*|\.envrc
    |.*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|ovpn|tfvars|tfvars\.json|tfstate|tfstate\.backup|kubeconfig)
    |(?:id|ssh_host)_(?:rsa|dsa|ecdsa|ed25519)[\w-]*
    |[._]?(?:netrc|pgpass|pgpass\.conf|htpasswd|npmrc|pypirc|git-credentials|kubeconfig|shadow)
    |(?:.*[._-])?(?:credentials?|secrets?)(?:[._-](?:local|dev|test|staging|prod|production))?
      \.(?:json|ya?ml|toml|ini|cfg|conf|properties|xml)
    |\.?(?:credentials|secrets)|(?:credentials|secrets|passwords?)\.txt
    |(?:client[_-]secret|service[_-]?account).*\.json""",
    re.IGNORECASE | re.VERBOSE,
)


def is_credential_file(name: str) -> bool:
    return bool(_NAMES.fullmatch(name.removesuffix(".gz")))
