import { z } from "zod";
import { didYouMean } from "../text/spelling.js";
import { EVENT_TYPES, fitsType } from "./event-types.js";
import * as field from "./fields.js";

const pattern = z
  .string()
  .trim()
  .toLowerCase()
  .superRefine((given, context) => {
    if (!EVENT_TYPES.some((type) => fitsType(given, type)))
      context.addIssue(`no event has the type ${JSON.stringify(given)}.${didYouMean(given, EVENT_TYPES)}`);
  });

export const Webhook = z
  .strictObject({
    kind: z.literal("Webhook"),
    name: field.name,
    url: field.httpUrl.describe("Where events are POSTed"),
    events: field
      .list(pattern)
      .check(z.minLength(1))
      .describe("The types of event to send. A type may end with `*`, as in `run-*`"),
    signingSecret: field.name.describe("The Secret that its requests are signed with"),
    timeout: field.duration("1s", "10m").default("30s").describe("How long a request may take"),
  })
  .describe("A URL to which events are sent");
export type Webhook = z.output<typeof Webhook>;
