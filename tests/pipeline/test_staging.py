import stat

from surgery.pipeline.staging import staging_folder


def test_staging_is_no_more_private_than_any_new_folder(tmp_path):
    """On Windows, Python gives a folder of mode 0o700 an access list that its files inherit."""
    (tmp_path / "plain").mkdir()
    with staging_folder(tmp_path) as folder:
        modes = {stat.S_IMODE(path.stat().st_mode) for path in (folder, tmp_path / "plain")}
    assert len(modes) == 1
    assert not folder.exists()
