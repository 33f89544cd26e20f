// Draws each figure.chart from the Vega-Lite inside it, and marks it data-drawn when done.
(() => {
  const OPTIONS = {
    renderer: "svg",
    actions: false,
    // The page's policy forbids eval and injected styles, so expressions are interpreted and page.css styles tooltips.
    ast: true,
    defaultStyle: false,
    tooltip: { disableDefaultStyle: true },
  };
  const NARROW = 560;
  const AXIS_ROOM = 50;

  function fitted(spec, width) {
    if (width < NARROW) {
      spec.config.axis.labelLimit = width / 3;
      Object.assign(spec.config.legend, { columns: 2, labelLimit: width / 3 });
    }
    if (spec.facet?.field && spec.spec.width) {
      spec.columns = Math.max(1, Math.floor((width - AXIS_ROOM) / (spec.spec.width + (spec.spacing ?? 20))));
    } else if ((spec.mark || spec.layer) && !spec.encoding?.column && !spec.encoding?.row && !spec.encoding?.facet) {
      spec.width = typeof spec.width === "number" ? Math.min(spec.width, width) : width;
      spec.autosize = { type: "fit-x", contains: "padding" };
    }
    return spec;
  }

  function saveButton(view, format, name) {
    const button = Object.assign(document.createElement("button"), { textContent: format.toUpperCase() });
    button.title = `Save this chart as ${button.textContent}`;
    button.addEventListener("click", async () => {
      const href = await view.toImageURL(format, format === "png" ? 3 : 1);
      Object.assign(document.createElement("a"), { href, download: `${name}.${format}` }).click();
    });
    return button;
  }

  function mount(figure) {
    const source = figure.querySelector("script").textContent;
    const name = figure.getAttribute("aria-label").toLowerCase().replace(/\W+/g, "-");
    const plot = Object.assign(document.createElement("div"), { className: "plot" });
    const save = Object.assign(document.createElement("div"), { className: "save" });
    figure.append(plot, save);
    let drawn, drawnWidth, queue = Promise.resolve();

    async function draw() {
      const width = figure.clientWidth || figure.closest("main").clientWidth;
      if (width === drawnWidth) return;
      drawnWidth = width;
      drawn?.finalize();
      const spec = fitted(JSON.parse(source), width);
      plot.classList.toggle("grid", "columns" in spec);
      drawn = await vegaEmbed(plot, spec, OPTIONS);
      save.replaceChildren(...["svg", "png"].map((format) => saveButton(drawn.view, format, name)));
      figure.dataset.drawn = "";
    }
    const redraw = () => (queue = queue.then(draw).catch(console.error));
    redraw();
    addEventListener("resize", redraw);
  }

  document.querySelectorAll("figure.chart").forEach(mount);
  addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((each) => (each.open = true)));
})();
