import { Chart } from "./chart.js";
import * as figures from "./figures.js";

/** Draws the figure named by `kind` from the JSON in `values`. */
class DataChart extends Chart {
  static observedAttributes = ["values"];

  attributeChangedCallback() {
    this.draw();
  }

  figure() {
    return this.hasAttribute("values") && figures[this.getAttribute("kind")](JSON.parse(this.getAttribute("values")));
  }
}

customElements.define("data-chart", DataChart);
