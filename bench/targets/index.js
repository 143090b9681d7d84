import * as admin from "./admin.js";
import * as dashboard from "./dashboard.js";
import * as etcd from "./etcd.js";
import * as footprint from "./footprint.js";
import * as hall from "./hall.js";
import * as ignition from "./ignition.js";
import * as images from "./images.js";
import * as install from "./install.js";
import * as leases from "./leases.js";
import * as overload from "./overload.js";
import * as pxeLeases from "./pxe-leases.js";
import * as roots from "./roots.js";
import * as scale from "./scale.js";
import * as tftp from "./tftp.js";

export const TARGETS = [
  leases,
  pxeLeases,
  tftp,
  images,
  ignition,
  hall,
  scale,
  footprint,
  overload,
  etcd,
  install,
  roots,
  admin,
  dashboard,
];
