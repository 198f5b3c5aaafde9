// Pages are rendered by the server. These modules add forms, live updates and charts to them.

import "./charts/curve-chart.js";
import "./charts/data-chart.js";
import "./forms/controls.js";
import "./forms/drafts.js";
import "./forms/files.js";
import "./forms/launch.js";
import "./forms/reading.js";
import "./forms/submit.js";
import "./live.js";
import "./progress.js";
import "./selection.js";
