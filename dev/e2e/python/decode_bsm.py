"""Decodes BSM frames, given in hex, with asn1tools. Prints each one's core data as the ODE would."""

import json
import sys
from pathlib import Path

from asn1tools import compile_files  # type: ignore[import-untyped]


def main() -> None:
    codec = compile_files(str(Path(__file__).with_name("bsm.asn")), "uper")
    for text in sys.argv[1:]:
        frame = codec.decode("Frame", bytes.fromhex(text), check_constraints=True)
        if frame["messageId"] != 20:
            sys.exit(f"message id {frame['messageId']} is no BSM")
        core = codec.decode("Message", frame["value"], check_constraints=True)["coreData"]
        core["id"] = core["id"].hex().upper()
        core["brakes"]["wheelBrakes"] = core["brakes"]["wheelBrakes"][0].hex().upper()
        print(json.dumps(core))


if __name__ == "__main__":
    main()
