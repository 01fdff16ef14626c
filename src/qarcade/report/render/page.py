"""The report as one HTML page that needs nothing beside it."""

from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

import qarcade
from qarcade.report.render.clips import Clips
from qarcade.report.render.interactive import chart
from qarcade.report.sections.content import Content
from qarcade.report.table import Table


def render_page(content: Content, clips: Clips) -> str:
    environment = Environment(
        loader=PackageLoader("qarcade.report.render", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["chart"] = chart
    environment.tests["table"] = lambda block: isinstance(block, Table)
    return environment.get_template("report.html").render(
        content=content,
        clips=clips,
        version=qarcade.__version__,
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
    )
