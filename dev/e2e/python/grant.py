"""Creates ACLs on BOOTSTRAP_SERVERS, and waits until the broker has them.

Each argument is USER,RESOURCE,NAME,OPERATION. A name that ends in * is a prefix.
"""

import os
import sys
import time

# The package documents these names here, but does not mark them as exported.
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)


def binding(grant: str) -> AclBinding:
    user, resource, name, operation = grant.split(",")
    return AclBinding(
        ResourceType[resource],
        name.rstrip("*"),
        ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL,
        f"User:{user}",
        "*",
        AclOperation[operation],
        AclPermissionType.ALLOW,
    )


def main() -> None:
    admin = AdminClient({"bootstrap.servers": os.environ["BOOTSTRAP_SERVERS"]})
    bindings = [binding(grant) for grant in sys.argv[1:]]
    for created in admin.create_acls(bindings).values():
        created.result()
    last = bindings[-1]
    like_last = AclBindingFilter(
        last.restype,
        last.name,
        last.resource_pattern_type,
        last.principal,
        last.host,
        last.operation,
        last.permission_type,
    )
    while not admin.describe_acls(like_last).result():
        time.sleep(0.05)


if __name__ == "__main__":
    main()
