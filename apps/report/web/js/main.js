// Lays out the report. `rtd report` joins these modules and the map's into one script.

import { element } from "../../../live/web/js/draw/elements.js";
import { hasTimetable } from "./data.js";
import { heading } from "./heading.js";
import { onTimeSection } from "./on-time.js";
import { section } from "./parts.js";
import { qualitySection } from "./quality.js";
import { headwaySection } from "./regularity.js";
import { speedSection } from "./speeds.js";
import { tripSection } from "./trips.js";

function timetableOffer() {
  const text =
    "These positions were processed without a timetable. With one, this report also has on-time " +
    "performance, speeds from stop to stop, headways, time-distance charts and match outcomes. " +
    "To add it, make the report from the tables that this command writes:";
  const command = element("code", "rtd enrich FOLDER --gtfs-url gtfs.zip --out NEW_FOLDER");
  return section("no-timetable", "What a timetable would add", text, command);
}

const sections = hasTimetable
  ? [onTimeSection(), speedSection(), headwaySection(), tripSection(), qualitySection()]
  : [speedSection(), qualitySection(), timetableOffer()];
document.body.append(heading(sections), element("main", ...sections));
