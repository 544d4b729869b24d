// The part of the MirrorCache protocol that the map speaks. docs/channels.md has the field numbers.

import { PbfReader, PbfWriter } from "../vendor/pbf/index.js";

export const CREATE = 100;
export const DELETE_CHANNEL = 101;
export const OPEN = 103;
export const CLOSE = 104;
export const PUBLISH = 105;
export const DELETE = 106;
export const CLIENT_INFO = 120;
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
 * @property {Uint8Array} data The payload's.
 * @property {{id: string, canWrite: boolean}} client What `CLIENT_INFO` tells.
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
  // A publish is answered only if it asks for that.
  if (payload) writer.writeBooleanField(7, true);
  return writer.finish();
}

/** @param {ArrayBuffer} bytes */
export function decode(bytes) {
  /** @type {Message} */
  const message = {
    id: "",
    operation: 0,
    channel: "",
    objectId: "",
    data: new Uint8Array(),
    client: { id: "", canWrite: true },
    error: "",
  };
  const reader = new PbfReader(new Uint8Array(bytes));
  /** @param {number} number */
  const readClient = (number) => {
    if (number === 1) message.client.id = reader.readString();
    if (number === 3) message.client.canWrite = !reader.readBoolean();
  };
  /** @param {number} number */
  const readBody = (number) => {
    if (number === 2 && message.operation === CLIENT_INFO) reader.readMessage(readClient, null);
    else if (number === 2) message.channel = reader.readString();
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
    if (number === 3) message.data = reader.readBytes();
  };
  reader.readFields((number) => {
    if (number === 1) message.id = reader.readString();
    if (number === 4) reader.readMessage(readOperation, null);
    if (number === 5) reader.readMessage(readPayload, null);
    if (number === 6) message.error = reader.readString();
  }, null);
  return message;
}

/** Any client may publish anything, so what is not JSON is null. @param {Uint8Array | null} data */
export function jsonOf(data) {
  try {
    return data && JSON.parse(new TextDecoder().decode(data));
  } catch {
    return null;
  }
}
