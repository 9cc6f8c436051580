// The entry point. It builds the explorer from the page's payload: `ExplorerPayload` of payload.py.

import { EmbeddedDataSource } from "./data_source.js";
import { Explorer } from "./explorer.js";
import { MapPane } from "./map_pane.js";
import { Palette } from "./palette.js";
import { ReachabilityPane } from "./reachability_pane.js";
import { ReachabilityScale } from "./reachability_scale.js";

const { data, view } = JSON.parse(document.getElementById("payload").textContent);
const dataSource = await EmbeddedDataSource.decodePayload(data);
const palette = new Palette(view.colours);

/** Embed a Bokeh figure in the element with the id `name`, and return the options of a pane that shows it. */
async function embedFigure(name, figure) {
  await Bokeh.embed.embed_item(figure, name);
  const element = document.getElementById(`${name}-pane`);
  return { element, bokehDocument: Bokeh.documents.at(-1), margins: view.margins, points: dataSource.points, palette };
}

document.getElementById("map-pane").hidden = view.map === null;
const plotPane = new ReachabilityPane({ ...(await embedFigure("plot", view.plot_figure)), groups: view.groups });
const mapPane = view.map && new MapPane({ ...(await embedFigure("map", view.map.figure)), aspect: view.map.aspect });
const scales = {
  linear: new ReachabilityScale(view.linear_scale, view.undefined_band_start),
  log: new ReachabilityScale(view.log_scale, view.undefined_band_start),
};
const explorer = new Explorer({ dataSource, plotPane, mapPane, scales, methods: view.methods, unit: view.unit });
await explorer.showInitialView({ method: view.method, cut: Number(view.cut), isLogScale: view.is_log_scale });
document.body.dataset.ready = "true";
