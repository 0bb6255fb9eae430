"""The stream of one Convert call."""

import contextlib
import queue
import threading
from collections.abc import Iterator, Sequence

import google_crc32c
import grpc

from onnxmill._connection import Connection
from onnxmill._errors import broken_protocol
from onnxmill._inputs import InputFile
from onnxmill.v1 import job_pb2, transfer_pb2
from onnxmill.v1.service_pb2 import ConvertRequest, ConvertResponse, Start

# Even with the longest names, a part stays under gRPC's limit of 4 MiB.
_FILES_PER_PART = 500
_RESPONSES_AHEAD = 4


class Exchange(contextlib.AbstractContextManager["Exchange"]):
    """Uploads the input, and yields the server's responses. Leaving the block cancels the call.

    gRPC pulls requests on a thread of its own, and can only block for a response. So both
    directions feed one queue, and the caller's thread sees the upload's progress and errors too.
    """

    def __init__(self, connection: Connection, start: Start, inputs: Sequence[InputFile]) -> None:
        self._connection = connection
        self._start = start
        self._inputs = inputs
        self._events: queue.SimpleQueue[ConvertResponse | Exception | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(_RESPONSES_AHEAD)
        self._answered = threading.Event()
        self._ended = threading.Event()
        self.is_uploaded = False
        self._call = connection.stub.Convert(self._requests(start), **connection.call_options)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __exit__(self, *failure: object) -> None:
        self._call.cancel()
        self._ended.set()
        self._answered.set()
        self._room.release()
        self._reader.join()

    def __iter__(self) -> Iterator[ConvertResponse]:
        while (event := self._events.get()) is not None:
            if isinstance(event, grpc.RpcError):
                raise self._connection.explain(event) from None
            if isinstance(event, Exception):
                raise event
            self._room.release()
            if event.HasField("accepted"):
                self._connection.job_id = event.accepted.job_id
                asked = (self._start.task, len(self._start.variants))
                if (event.accepted.task, event.accepted.variants) != asked:
                    raise broken_protocol("it accepted another job than was asked for")
                self._answered.set()
            yield event

    def _post(self, response: ConvertResponse) -> bool:
        """Waits for the caller to keep up. False if it has left."""
        self._room.acquire()
        if self._ended.is_set():
            self._room.release()  # For the other thread.
            return False
        self._events.put(response)
        return True

    def _read(self) -> None:
        try:
            all(map(self._post, self._call))
        except Exception as failure:
            self._events.put(failure)
        self._events.put(None)

    def _requests(self, start: Start) -> Iterator[ConvertRequest]:
        files = [file.message for file in self._inputs]
        first = ConvertRequest(start=start)
        first.start.files.extend(files[:_FILES_PER_PART])
        first.start.more_files = len(files) > _FILES_PER_PART
        yield first
        for begin in range(_FILES_PER_PART, len(files), _FILES_PER_PART):
            end = begin + _FILES_PER_PART
            part = transfer_pb2.FileList(files=files[begin:end], more=end < len(files))
            yield ConvertRequest(more_files=part)

        self._answered.wait()
        try:
            yield from self._chunks()
        except Exception as failure:
            self._events.put(failure)
            self._ended.wait()  # To return is to tell the server that the input is complete.

    def _chunks(self) -> Iterator[ConvertRequest]:
        done, total = 0, sum(file.message.size for file in self._inputs)
        for index, file in enumerate(self._inputs):
            for offset, data in file.pieces():
                if not self._post_progress(done, total):
                    return
                request = ConvertRequest()
                chunk = request.chunk
                chunk.file, chunk.offset, chunk.data = index, offset, data
                chunk.crc32c = google_crc32c.value(data)
                done += len(data)
                yield request
        self.is_uploaded = True
        self._post_progress(done, total)

    def _post_progress(self, done: int, total: int) -> bool:
        stage = job_pb2.STAGE_UPLOADING
        progress = job_pb2.Progress(stage=stage, bytes_done=done, bytes_total=total)
        return self._post(ConvertResponse(progress=progress))
