import sys

import pytest

from posefab.flow.doctor import doctor


def findings():
    return {finding.name: finding for finding in doctor()}


def install(folder, *names):
    folder.mkdir(parents=True)
    for name in names:
        (folder / name).touch(mode=0o755)
    return str(folder)


def test_each_missing_tool_says_what_it_is_for_and_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    found = findings()
    for name, use in (("g++", "verify"), ("vitis-run or vitis_hls", "build"), ("vivado", "build")):
        assert not found[name].found
        assert use in found[name].needed_for
        assert found[name].remedy


@pytest.mark.parametrize(
    ("release", "tools", "chosen"),
    [
        ("Vitis_HLS/2022.1", ["vitis_hls"], "vitis_hls"),
        ("Vitis/2023.2", ["vitis_hls", "vitis-run"], "vitis-run"),
        ("2025.2/Vitis", ["vitis-run"], "vitis-run"),
    ],
)
def test_either_hls_tool_is_found(tmp_path, monkeypatch, release, tools, chosen):
    monkeypatch.setenv("PATH", install(tmp_path / release / "bin", *tools))
    hls = findings()["vitis-run or vitis_hls"]
    assert (hls.found, hls.remedy) == (True, "")
    assert hls.detail == str(tmp_path / release / "bin" / chosen)


def test_an_unsupported_release_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", install(tmp_path / "Vivado/2020.1/bin", "vivado"))
    vivado = findings()["vivado"]
    assert "release 2020.1 is not supported" in vivado.detail
    assert "2022.1 to 2025.2" in vivado.remedy


def test_an_extra_names_the_module_that_it_lacks(monkeypatch):
    assert findings()["posefab[compile]"].found
    monkeypatch.setitem(sys.modules, "hls4ml", None)
    extra = findings()["posefab[compile]"]
    assert (extra.found, extra.detail) == (False, "lacks hls4ml")
    assert "pip install 'posefab[compile]'" in extra.remedy


def test_a_pynq_that_does_not_import_counts_as_missing(monkeypatch):
    assert findings()["posefab[virtual]"].found
    monkeypatch.delitem(sys.modules, "posefab.boards.pynq_device")
    monkeypatch.setitem(sys.modules, "pynq.lib", None)
    virtual = findings()["posefab[virtual]"]
    assert not virtual.found and "pynq.lib" in virtual.detail
