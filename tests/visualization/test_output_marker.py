import pytest

from pgoptics.visualization.output_marker import add_marker, has_valid_marker

PNG_START, PNG_END = b"\x89PNG\r\n\x1a\nimage data", b"\0\0\0\0IEND\xaeB`\x82"
SVG = b'<svg xmlns="x"></svg>\n'
# As release 0.1.0 marks them.
MARKED_SVG = SVG + b"<!-- pgoptics 2c71b98517ca8b08625b54691f82c985d8f97eb7f4dbacdddaa9293f1dc5e2d5 -->\n"
MARKED_PNG = (
    PNG_START
    + b"\0\0\0ItEXtpgoptics\0e225238554c9e67ffe84ef43c20901eae4aec2dc461a548629dc8264a52389a8\xd2\x1do\xf5"
    + PNG_END
)


@pytest.mark.parametrize(
    ("content", "marked_content"), [(SVG, MARKED_SVG), (PNG_START + PNG_END, MARKED_PNG)], ids=["svg", "png"]
)
def test_marker_format_matches_released_files(tmp_path, content, marked_content):
    assert add_marker(content) == marked_content
    path = tmp_path / "plot"
    path.write_bytes(marked_content)
    assert has_valid_marker(path)
    path.write_bytes(marked_content[:9] + b"!" + marked_content[10:])
    assert not has_valid_marker(path)


def test_marker_is_invalid_for_symlink_directory_and_absent_file(tmp_path):
    (tmp_path / "plot.svg").write_bytes(MARKED_SVG)
    (tmp_path / "link.svg").symlink_to("plot.svg")
    assert not any(map(has_valid_marker, [tmp_path / "link.svg", tmp_path, tmp_path / "absent.svg"]))
