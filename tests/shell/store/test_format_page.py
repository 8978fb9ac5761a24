"""A reader written from `docs/format.md` alone, with none of AIP's code, reads a store."""

import json
import os
import re
import struct
from compression import zstd

import xxhash
from blake3 import blake3

from projects import CHECKOUT, contents

PAGE = (CHECKOUT / "docs/format.md").read_text()


def structured_id(data):
    return blake3(data, derive_key_context=re.search("context\n`(.*?)`", PAGE)[1]).hexdigest()


def read_store(root):
    objects, names = {}, {}
    for pack in sorted((root / ".aip/packs").iterdir()):
        data, at = pack.read_bytes(), 0
        while at < len(data):
            magic, code, identity, size, length, checksum = struct.unpack_from(
                "<4sB3x32sQQQ", data, at
            )
            frames = data[at + 64 : at + 64 + length]
            assert (magic, checksum) == (
                b"AIPR",
                xxhash.xxh3_64_intdigest(frames + data[at : at + 56]),
            )
            content = zstd.decompress(frames) if frames else b""
            if code == 10:
                pages = [objects[key] for key in content.hex(" ", 32).split()]
                content = b"".join(
                    objects[key] for page in pages for key in page.hex(" ", 32).split()
                )
                code = 0
            assert len(content) == size
            assert identity.hex() == (
                structured_id(content) if code else blake3(content).hexdigest()
            )
            if code == 255:
                names |= dict(json.loads(content)["names"])
            elif code:
                canonical = json.dumps(
                    json.loads(content), sort_keys=True, separators=(",", ":"), ensure_ascii=False
                )
                assert content == canonical.encode()
            objects[identity.hex()] = content
            at += 64 + length
    return objects, names


def files(objects, identity, directory="", digits=""):
    tree = json.loads(objects[identity])
    for digit, page, _, _ in tree.get("pages", []):
        yield from files(objects, page, directory, digits + digit)
    for name, kind, child, _ in tree.get("entries", []):
        assert blake3(name.encode()).hexdigest().startswith(digits)
        if kind == "dir":
            yield from files(objects, child, f"{directory}{name}/")
        else:
            yield directory + name, (kind, objects[child])


def test_the_packs_alone_give_back_the_workspace(project):
    odd = {"\x7f\x1f\u2028\t": "x", "big": os.urandom(5_000_000), "run": "#!/bin/sh"}
    state = project.commit(odd | {f"wide/{n}": str(n) for n in range(300)}, label="one")
    evidence = project.repo.evaluate("HEAD", ["seq", "99"], output_limit=9).id
    objects, names = read_store(project.root)
    command = blake3("\0".join([".", *project.repo.get(evidence).argv]).encode()).hexdigest()
    verdict = {f"verdict/{state}/{command[:16]}": f"pass evaluated {evidence}"}
    assert names == {"HEAD": state, "label/one": state, **verdict}
    assert dict(files(objects, json.loads(objects[state])["tree"])) == contents(project.root)
    assert [
        key for key in json.loads(objects[evidence]) if not re.search(rf"`{key}\??`", PAGE)
    ] == []


def test_the_vectors_are_what_a_snapshot_stores(project):
    lines = PAGE.partition("```text\n")[2].partition("```")[0].splitlines()
    vectors = {
        identity: text.encode() for identity, text in zip(lines[::2], lines[1::2], strict=True)
    }
    assert project.commit({"docs/\xe9.txt": "hello\n"}, 'Say "hi"\n') == lines[-2]
    assert read_store(project.root)[0].items() >= vectors.items()
    project.commit({"docs/\xe9.txt": None} | {str(n): "hello\n" for n in range(300)})
    assert f"is the tree\n`{project.repo.state().tree}`" in PAGE
