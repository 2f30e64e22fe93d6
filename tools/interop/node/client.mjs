// kafkajs behind the command line that ../program_test.go describes.
import { createRequire } from 'node:module'
import { text } from 'node:stream/consumers'
import kafkajs from 'kafkajs'

const { Kafka, CompressionCodecs, CompressionTypes, Partitioners, logLevel } = kafkajs
CompressionCodecs[CompressionTypes.Snappy] = createRequire(import.meta.url)('kafkajs-snappy')

/** @type {Record<string, import('kafkajs').CompressionTypes>} */
const codecs = { '': CompressionTypes.None, gzip: CompressionTypes.GZIP, snappy: CompressionTypes.Snappy }
// kafkajs makes one batch of whatever a call sends to a partition.
const recordsPerSend = 100
const recordsPerTransaction = 1000

const [command, addr, topic, ...rest] = process.argv.slice(2)
const kafka = new Kafka({
  brokers: [addr],
  logLevel: logLevel.WARN,
  logCreator: () => entry => console.error(JSON.stringify(entry.log)), // standard output carries records
})

/** @returns {Promise<import('kafkajs').Message[]>} */
async function readMessages() {
  const lines = (await text(process.stdin)).split('\n').slice(0, -1)
  return lines.map(line => {
    const [headers, key, value] = line.split('\t')
    return { key, value, headers: Object.fromEntries(headers.split(',').map(header => header.split(':'))) }
  })
}

/**
 * @template T
 * @param {T[]} items
 * @param {number} size
 */
function* chunks(items, size) {
  for (let start = 0; start < items.length; start += size) {
    yield items.slice(start, start + size)
  }
}

/**
 * @param {Pick<import('kafkajs').Producer, 'send'>} sender
 * @param {import('kafkajs').Message[]} all
 * @param {string} codec
 */
async function send(sender, all, codec) {
  for (const messages of chunks(all, recordsPerSend)) {
    await sender.send({ topic, messages, compression: codecs[codec] })
  }
}

/** @param {string} codec */
async function produce(codec) {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  await send(producer, await readMessages(), codec)
  await producer.disconnect()
}

async function transact() {
  const producer = kafka.producer({ transactionalId: 'writer', idempotent: true, maxInFlightRequests: 1 })
  await producer.connect()
  for (const messages of chunks(await readMessages(), recordsPerTransaction)) {
    for (const commit of [false, true]) {
      const transaction = await producer.transaction()
      await send(transaction, messages, '')
      await (commit ? transaction.commit() : transaction.abort())
    }
  }
  await producer.disconnect()
}

/**
 * @param {string} groupId
 * @param {number} count
 */
async function consume(groupId, count) {
  const consumer = kafka.consumer({ groupId })
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  await new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || reject(payload.error))
    /** @type {import('kafkajs').EachMessageHandler} */
    const eachMessage = async ({ partition, message }) => {
      const headers = Object.entries(message.headers ?? {}).map(header => header.join(':'))
      console.log([`Partition:${partition}`, `Offset:${message.offset}`, headers, message.key, message.value].join('\t'))
      if (--count === 0) {
        resolve(undefined)
      }
    }
    consumer.run({ eachMessage }).catch(reject)
  })
  await consumer.disconnect()
}

switch (command) {
  case 'produce':
    await produce(rest[0])
    break
  case 'transact':
    await transact()
    break
  case 'consume':
    await consume(rest[0], Number(rest[1]))
    break
  default:
    throw new Error(`unknown command ${command}`)
}
// After a broker's restart, kafkajs leaves a socket open that would keep the process alive.
process.stdout.write('', () => process.exit())
