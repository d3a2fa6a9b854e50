package main

import (
	_ "gocloud.dev/blob/azureblob" // as://
	_ "gocloud.dev/blob/gcsblob"   // gs://
	_ "gocloud.dev/blob/s3blob"    // s3://
)
