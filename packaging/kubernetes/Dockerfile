# `packaging/build image` prepares the folder for this, with statically linked programs.
FROM scratch
COPY bin /usr/bin
ENV PATH=/usr/bin
ENTRYPOINT ["/usr/bin/seekerd"]
