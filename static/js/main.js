// Pages are rendered by the server. These modules add forms, live updates and charts to them.

import "./charts/data-chart.js";
import "./charts/overlay-chart.js";
import "./charts/run-chart.js";
import "./forms/controls.js";
import "./forms/drafts.js";
import "./forms/files.js";
import "./forms/launch.js";
import "./forms/reading.js";
import "./forms/submit.js";
import "./live.js";
import "./progress.js";
import "./selection.js";
