// What a consultant may read, for the harnesses whose own tools would read anything. See `Setup.readable`.
import { realpathSync } from 'node:fs'
import { isAbsolute, resolve, sep } from 'node:path'

const FOLDERS = JSON.parse(process.env.XMSG_READABLE).map((folder) => realpathSync.native(folder))

export const PROJECT = FOLDERS[0]

/** The path with its links resolved. Throws what the model should read, which is the same for a missing file. */
export function confined(path, cwd) {
  // After a link, the system and `resolve` take `..` to different places, and a tool may use either.
  const real = realPath(resolve(cwd, path))
  const asTheSystemSees = realPath(isAbsolute(path) ? path : `${cwd}${sep}${path}`)
  const isInside = FOLDERS.some((folder) => `${real}${sep}`.startsWith(`${folder}${sep}`))
  if (isInside && real === asTheSystemSees && !path.startsWith('~')) return real
  throw new Error(`${path} does not exist, or leads out of the project. You can read only in ${FOLDERS.join(' and ')}.`)
}

function realPath(path) {
  try {
    return realpathSync.native(path)
  } catch {
    return ''
  }
}
