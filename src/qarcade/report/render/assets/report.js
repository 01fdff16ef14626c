"use strict";

const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] };
const TIME_UNITS = [["hours", 3600], ["minutes", 60], ["seconds", 1]];
const axisForm = document.getElementById("axis");

function draw(element, axis) {
  const { traces, layout, overTraining } = JSON.parse(element.nextElementSibling.textContent);
  if (overTraining) {
    const longest = Math.max(...traces.flatMap((trace) => trace.time ?? []));
    const [unit, size] = TIME_UNITS.find(([, size]) => longest >= 3 * size || size === 1) ?? TIME_UNITS[2];
    for (const trace of traces) {
      trace.x = (trace[axis] ?? []).map((place) => (axis === "time" ? place / size : place));
    }
    const titles = { steps: "Steps", time: `Wall-clock ${unit}`, compute: "Multiply-adds of training" };
    layout.xaxis.title = { text: titles[axis], standoff: 6 };
    layout.xaxis.exponentformat = "SI";
  }
  element.dataset.axis = axis;
  Plotly.react(element, traces, layout, CONFIG);
}

// One chart for each turn of the event loop, so that a long report can be read while it is drawn.
function drawNext() {
  const axis = axisForm.elements.axis.value;
  const element = document.querySelector(`details[open] .chart:not([data-axis="${axis}"])`);
  if (element) {
    draw(element, axis);
    setTimeout(drawNext);
  }
}

axisForm.addEventListener("change", drawNext);
document.addEventListener("toggle", drawNext, true);
drawNext();
