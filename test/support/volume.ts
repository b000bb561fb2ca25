import { type Disk, nodeDisk } from '../../storage/platform/disk.js';
import { folderBytes } from './files.js';

/** Real files on a small volume, of which something else may take `othersBytes`. */
export function smallVolume(folder: string, capacityBytes: number) {
  const volume = {
    othersBytes: 0,
    freeBytes: () => Math.max(0, capacityBytes - volume.othersBytes - folderBytes(folder)),
  };
  const disk: Disk = {
    ...nodeDisk,
    space: () => ({ freeBytes: volume.freeBytes(), totalBytes: capacityBytes }),
    open(path, mode) {
      const file = nodeDisk.open(path, mode);
      const write = file.write.bind(file);
      file.write = async (bytes, position) => {
        const room = file.size() - position + volume.freeBytes();
        if (room > 0) return write(bytes.subarray(0, room), position);
        throw Object.assign(new Error('ENOSPC: no space left on device, write'), { code: 'ENOSPC' });
      };
      return file;
    },
  };
  return { volume, disk };
}
