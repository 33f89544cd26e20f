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

  function saveButton(source, format, name) {
    const button = Object.assign(document.createElement("button"), { textContent: format.toUpperCase() });
    button.title = `Save this chart as ${button.textContent}`;
    button.addEventListener("click", async () => {
      // Away from the page, a chart needs its own heading, and a width that does not depend on the window.
      const spec = JSON.parse(source);
      const alone = await vegaEmbed(document.createElement("div"), { ...spec, title: spec.usermeta.heading }, OPTIONS);
      const href = await alone.view.toImageURL(format, format === "png" ? 3 : 1);
      alone.finalize();
      Object.assign(document.createElement("a"), { href, download: `${name}.${format}` }).click();
    });
    return button;
  }

  // A mark whose row has a link leads to its judgments.
  function follow(view, plot) {
    view.addEventListener("pointermove", (_, item) => plot.classList.toggle("pointing", Boolean(item?.datum?.link)));
    view.addEventListener("click", (_, item) => item?.datum?.link && location.assign(item.datum.link));
  }

  function mount(figure) {
    const source = figure.querySelector("script").textContent;
    const name = figure.getAttribute("aria-label").toLowerCase().replace(/\W+/g, "-");
    const plot = Object.assign(document.createElement("div"), { className: "plot" });
    const save = Object.assign(document.createElement("div"), { className: "save" });
    save.append(...["svg", "png"].map((format) => saveButton(source, format, name)));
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
      if ("linked" in figure.dataset) follow(drawn.view, plot);
      figure.dataset.drawn = "";
    }
    const redraw = () => (queue = queue.then(draw).catch(console.error));
    redraw();
    addEventListener("resize", redraw);
  }

  document.querySelectorAll("figure.chart").forEach(mount);
  addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((each) => (each.open = true)));
})();
