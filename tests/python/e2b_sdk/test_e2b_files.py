"""Files and folders."""

import io
import random
from datetime import datetime, timezone

import pytest
import requests
from e2b import (
    FileNotFoundException,
    FileType,
    InvalidArgumentException,
    NotEnoughSpaceException,
    Sandbox,
)

NOISE = random.Random(1).randbytes(3_000_000)


@pytest.mark.parametrize("how", [{}, {"use_octet_stream": True}, {"gzip": True}])
def test_bytes_go_and_come_back(box, how):
    for contents in (NOISE, b""):
        written = box.files.write("~/new/ä b&c%20.bin", io.BytesIO(contents), **how)
        assert (written.name, written.path) == ("ä b&c%20.bin", "/home/user/new/ä b&c%20.bin")
        assert box.files.read(written.path, format="bytes") == contents
        assert b"".join(box.files.read(written.path, format="stream")) == contents


def test_several_at_once(box):
    texts = {"many/a.txt": "é\r\n", "/tmp/many/日本 語.txt": "\r\n--", "./many/c\\d": ""}
    written = box.files.write_files([{"path": path, "data": it} for path, it in texts.items()])
    paths = ["/home/user/many/a.txt", "/tmp/many/日本 語.txt", "/home/user/many/c\\d"]
    assert [it.path for it in written] == paths
    assert [box.files.read(path) for path in paths] == list(texts.values())


def test_list_and_stat(box):
    box.commands.run(
        "mkdir -p tree/a/b; cd tree; echo hi > a/f; chmod 640 a/f; touch -d @86400.5 a/f; "
        "ln -s a link; ln -s loop loop; ln -s missing nowhere; mkfifo pipe"
    )

    def paths(folder, **options):
        return [it.path.removeprefix("/home/user/") for it in box.files.list(folder, **options)]

    others = ["tree/link", "tree/loop", "tree/nowhere", "tree/pipe"]
    assert paths("tree") == ["tree/a", *others]
    assert paths("tree/", depth=2) == ["tree/a", "tree/a/b", "tree/a/f", *others]
    assert paths("tree/link") == ["tree/link/b", "tree/link/f"]
    assert "/etc" in paths("/")

    file = box.files.get_info("tree/a/f")
    assert (file.name, file.type, file.size, file.mode) == ("f", FileType.FILE, 3, 0o640)
    assert (file.permissions, file.owner, file.group) == ("-rw-r-----", "user", "user")
    written = datetime(1970, 1, 2, microsecond=500_000, tzinfo=timezone.utc)
    assert file.modified_time.replace(tzinfo=timezone.utc) == written
    assert box.files.get_info("/etc").owner == "root"
    assert box.files.get_info("tree/link").symlink_target == "/home/user/tree/a"


def test_a_listing_that_is_too_large_is_refused(box):
    deep = "/".join(["/tmp", *["d" * 250] * 15])
    box.commands.run(f"mkdir -p {deep} && cd {deep} && seq 10000 | xargs touch", timeout=0)
    with pytest.raises(InvalidArgumentException, match="too many entries"):
        box.files.list("/tmp", depth=20)


def test_make_move_and_remove(box):
    assert (box.files.make_dir("one/two"), box.files.make_dir("one/two")) == (True, False)
    box.files.write("one/two/f", "text")
    moved = box.files.rename("one", "/tmp/far/one")
    assert (moved.path, moved.type) == ("/tmp/far/one", FileType.DIR)
    assert (box.files.exists("one"), box.files.read("/tmp/far/one/two/f")) == (False, "text")
    box.files.remove("/tmp/far")
    box.files.remove("/tmp/far")
    assert not box.files.exists("/tmp/far")


def test_each_failure_has_its_own_exception_and_words(box):
    box.files.write("plain", "kept")
    for call in (box.files.read, box.files.list, box.files.get_info):
        with pytest.raises(FileNotFoundException, match="missing"):
            call("missing")
    with pytest.raises(FileNotFoundException):
        box.files.rename("missing", "other")
    for call, words in [
        (lambda: box.files.read("/tmp"), "is a directory"),
        (lambda: box.files.write("/tmp", NOISE * 10), "is a directory"),
        (lambda: box.files.write("folder/", ""), "is a directory"),
        (lambda: box.files.write("plain/a", ""), "not a directory"),
        (lambda: box.files.list("plain"), "not a directory"),
        (lambda: box.files.make_dir("plain"), "already exists"),
        (lambda: box.files.remove(""), "has to stay"),
        (lambda: box.files.read("a\0b"), "NUL"),
    ]:
        with pytest.raises(InvalidArgumentException, match=words):
            call()
    assert box.files.read("plain") == "kept"


def test_a_file_that_does_not_fit_leaves_the_old_one(own_server):
    own_server("--ceiling-scratch=16", "--ceiling-body=20")
    with Sandbox.create() as box:
        box.files.write("a", "old")
        with pytest.raises(NotEnoughSpaceException, match="16 MB"):
            box.files.write("a", bytes(17 << 20))
        with pytest.raises(NotEnoughSpaceException):
            box.files.write("a", bytes(200 << 20), gzip=True)
        assert box.files.read("a") == "old"


def test_a_signed_url_is_for_one_path_and_one_operation(box):
    def status(method, url):
        return requests.request(
            method, url, files={"file": ("a", b"sent")}, timeout=600
        ).status_code

    assert status("POST", box.upload_url("signed.html")) == 200
    url = box.download_url("signed.html", use_signature_expiration=600)
    got = requests.get(url, timeout=600)
    assert (got.content, got.headers["Content-Disposition"]) == (b"sent", "attachment")
    assert status("POST", url) == 401
    assert status("GET", url.replace("signed.html", "plain")) == 401
    assert status("GET", url.replace("expiration=", "expiration=1")) == 401
    assert status("GET", box.download_url("signed.html", use_signature_expiration=-10)) == 401
