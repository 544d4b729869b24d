// The part of the MirrorCache protocol that the map speaks. docs/channels.md has the field numbers.

import { PbfReader, PbfWriter } from "../vendor/pbf/index.js";

export const CREATE = 100;
export const DELETE_CHANNEL = 101;
export const OPEN = 103;
export const CLOSE = 104;
export const PUBLISH = 105;
export const DELETE = 106;
export const INVITE = 121;

/**
 * An operation's fields, by number.
 * @typedef {Record<number, string | boolean>} Fields
 */

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {number} operation
 * @property {string} channel
 * @property {string} objectId The payload's id, or the id of what is deleted.
 * @property {string} json The payload's data.
 * @property {string} error Empty unless the request failed.
 */

/**
 * @param {Fields} fields
 * @param {PbfWriter} writer
 */
function writeFields(fields, writer) {
  for (const [number, value] of Object.entries(fields)) {
    if (typeof value === "string") writer.writeStringField(Number(number), value);
    else writer.writeBooleanField(Number(number), value);
  }
}

/**
 * @param {string} id
 * @param {number} operation
 * @param {Fields} fields
 * @param {Fields} [payload]
 */
export function encode(id, operation, fields, payload) {
  const writer = new PbfWriter();
  writer.writeStringField(1, id);
  writer.writeMessage(4, () => writer.writeMessage(operation, writeFields, fields), null);
  if (payload) writer.writeMessage(5, writeFields, payload);
  return writer.finish();
}

/** @param {ArrayBuffer} bytes */
export function decode(bytes) {
  /** @type {Message} */
  const message = { id: "", operation: 0, channel: "", objectId: "", json: "", error: "" };
  const reader = new PbfReader(new Uint8Array(bytes));
  /** @param {number} number */
  const readBody = (number) => {
    if (number === 2) message.channel = reader.readString();
    if (number === 3 && message.operation === DELETE) message.objectId = reader.readString();
  };
  /** @param {number} number */
  const readOperation = (number) => {
    message.operation = number;
    reader.readMessage(readBody, null);
  };
  /** @param {number} number */
  const readPayload = (number) => {
    if (number === 1) message.objectId = reader.readString();
    if (number === 3) message.json = reader.readString();
  };
  reader.readFields((number) => {
    if (number === 1) message.id = reader.readString();
    if (number === 4) reader.readMessage(readOperation, null);
    if (number === 5) reader.readMessage(readPayload, null);
    if (number === 6) message.error = reader.readString();
  }, null);
  return message;
}
