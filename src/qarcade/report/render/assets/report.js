"use strict";

const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] };
const TIME_UNITS = [["hours", 3600], ["minutes", 60], ["seconds", 1]];
const axisForm = document.getElementById("axis");

function draw(element, axis) {
  const { traces, layout, overTraining } = JSON.parse(element.nextElementSibling.textContent);
  if (overTraining) {
    const longest = Math.max(...traces.map((trace) => Math.max(...trace.seconds)));
    const [unit, size] = TIME_UNITS.find(([, size]) => longest >= 3 * size || size === 1);
    for (const trace of traces) {
      trace.x = axis === "steps" ? trace.steps : trace.seconds.map((seconds) => seconds / size);
    }
    layout.xaxis.title = { text: axis === "steps" ? "Steps" : `Wall-clock ${unit}`, standoff: 6 };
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
